"""torchvision's detectors, on a backbone of one layer."""

from torch import nn
from torchvision.models import detection
from torchvision.ops import MultiScaleRoIAlign

CHANNELS, CLASSES, KEYPOINTS = 8, 4, 5


def detector(kind):
    """Tiny, and with wide random weights that keep scores from tying."""
    backbone = nn.Sequential(nn.Conv2d(3, CHANNELS, 8, stride=8), nn.ReLU())
    backbone.out_channels = CHANNELS
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    sizes = {"min_size": 96, "max_size": 160}
    if kind == "RetinaNet":
        model = detection.RetinaNet(
            backbone,
            CLASSES,
            anchor_generator=anchors,
            detections_per_img=20,
            score_thresh=0,
            **sizes,
        )
        for parameter in model.head.parameters():
            nn.init.normal_(parameter, std=0.1)
        return model.eval()
    pool, parts = MultiScaleRoIAlign(["0"], 3, 2), {}
    if kind == "MaskRCNN":
        predictor = detection.mask_rcnn.MaskRCNNPredictor(CHANNELS, CHANNELS, CLASSES)
        parts = {"mask_roi_pool": pool, "mask_head": nn.Identity(), "mask_predictor": predictor}
    elif kind == "KeypointRCNN":
        predictor = detection.keypoint_rcnn.KeypointRCNNPredictor(CHANNELS, KEYPOINTS)
        parts = {"keypoint_roi_pool": pool, "keypoint_head": nn.Identity()}
        parts["keypoint_predictor"] = predictor
    model = getattr(detection, kind)(
        backbone,
        box_head=detection.faster_rcnn.TwoMLPHead(CHANNELS * 9, 64),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(64, CLASSES),
        rpn_anchor_generator=anchors,
        box_roi_pool=pool,
        rpn_post_nms_top_n_test=20,
        box_score_thresh=0.25,
        **sizes | parts,
    )
    for parameter in model.rpn.parameters():
        nn.init.normal_(parameter, std=0.1)
    return model.eval()

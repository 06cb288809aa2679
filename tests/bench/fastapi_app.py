"""The web app that a user would otherwise write. MODEL names the TorchScript file."""

import io
import os

import numpy as np
import torch
from fastapi import FastAPI, Request, Response
from PIL import Image

from support.keypoints import extract, gray_tensor

torch.set_num_threads(len(os.sched_getaffinity(0)))
network = torch.jit.optimize_for_inference(torch.jit.load(os.environ["MODEL"]).eval())
app = FastAPI()


# On the loop's thread, which is the quickest way to serve one client.
@app.post("/infer")
async def infer(request: Request):
    with torch.inference_mode():
        dense = network(gray_tensor(Image.open(io.BytesIO(await request.body()))))
        result = extract(dense, "magic_leap")
    file = io.BytesIO()
    np.savez(file, **result)
    return Response(file.getvalue(), media_type="application/x-npz")

# Changes nothing: the base requires one of the tokens in the Secret saccade-tokens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches: []

# Lets in whoever can reach a pod, with no token and no Secret.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: saccade
      spec:
        template:
          spec:
            containers:
              - name: saccade
                env:
                  - {name: SACCADE_PUBLIC, value: "true"}
                  - {name: SACCADE_TOKEN_FILE, $patch: delete}
                volumeMounts:
                  - {mountPath: /etc/saccade, $patch: delete}
            volumes:
              - {name: tokens, $patch: delete}

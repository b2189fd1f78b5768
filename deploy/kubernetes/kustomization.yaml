# Three voters and two replicas. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: corbel
resources: [namespace.yaml, svids.yaml, voters.yaml, replicas.yaml]

images:
  # Build the Dockerfile, push the image, and name it here.
  - {name: corbel, newName: corbel, newTag: latest}

configMapGenerator:
  - name: corbel-scripts
    files: [voter.sh, issue-svids.sh]
  # Every node gets these. Any flag can be added, as CORBEL_FLAG.
  - name: corbel-settings
    literals:
      - VOTERS=corbel-voter-0.corbel-voter:8471,corbel-voter-1.corbel-voter:8471,corbel-voter-2.corbel-voter:8471
      # A node must own its data folder, and does not own the volume.
      - CORBEL_DATA=/var/lib/corbel/data
      - CORBEL_LISTEN=0.0.0.0:8470
      - CORBEL_INTERNAL_LISTEN=0.0.0.0:8471
      # Where people reach the Service corbel. It is the iss of tokens.
      - CORBEL_PUBLIC_URL=http://corbel.corbel.svc:8470

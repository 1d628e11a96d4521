#!/usr/bin/env bash
# Tests `helm upgrade` from a released commit to this tree, under load, on a new cluster from cluster.sh.
#
#   release.sh COMMIT
set -euo pipefail
cd "$(dirname "$0")/../.."
commit=${1:?name the commit of the release}
images=${CLUSTER_IMAGES:-/var/cache/gitfn-test-images}
export CGO_ENABLED=0 GITFN_BINARY=$PWD/bin/gitfn

# A machine has room for one such cluster.
exec 8>/run/lock/gitfn-test-cluster
flock 8
release=$(mktemp -d)
trap 'test/cluster/cluster.sh down; rm -rf "$release"' EXIT
test/cluster/cluster.sh up 8>&-
test/cluster/images.sh

git archive "$commit" | tar -C "$release" -x
go -C "$release" build -ldflags '-s -w' -o programs/ ./cmd/gitfn ./cmd/fetcher ./deploy/images
"$release/programs/images" --programs "$release/programs" --out "$release/images" --tag release \
  --base={gitfn,fetcher,binary,python,go}="$images/bases/shell.tar" --base=node="$images/bases/node.tar"
for image in "$release"/images/*.tar; do test/cluster/cluster.sh load "$image" >/dev/null; done

test/cluster/cluster.sh exec helm install gitfn "$release/deploy/chart" --namespace gitfn-system --create-namespace \
  --set images.tag=release,service.type=NodePort --wait --timeout 3m >/dev/null
# shellcheck disable=SC2016 # KUBECONFIG is set only inside.
test/cluster/cluster.sh exec sh -c 'GITFN_CLUSTER=$KUBECONFIG go test -vet=off -tags cluster,release -count=1 -v ./test/cluster -run TestUpgradeFromTheRelease'

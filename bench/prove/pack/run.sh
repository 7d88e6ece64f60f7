#!/bin/sh
# This folder is a pack of gpu-actors, made by "npm run prove -- --pack". "sh run --help" lists the options.
# It unpacks into a temporary folder, which the kit removes at its end. It needs only gzip, tar and the core utilities.
set -eu

KIT_STARTED=$(date +%s)
KIT_UNPACKED=$(mktemp -d)
trap 'rm -rf -- "$KIT_UNPACKED"' EXIT
case $0 in */*) pack=${0%/*} ;; *) pack=. ;; esac
node=$KIT_UNPACKED/bin/node

mkdir "$KIT_UNPACKED/bin"
gzip -dc <"$pack/node.gz" >"$node"
chmod +x "$node"
"$node" -e 0 || {
  echo "The pack's Node does not run here. Pack on this kind of processor, or set TMPDIR to where programs may run." >&2
  exit 2
}
"$node" -e 'process.stdin.pipe(zlib.createBrotliDecompress()).pipe(process.stdout)' <"$pack/kit.tar.br" |
  tar -xof - -C "$KIT_UNPACKED"

# The driver keeps the kernels that it has compiled under HOME.
: "${HOME:=$KIT_UNPACKED}"
export HOME PATH KIT_STARTED KIT_UNPACKED
exec "$node" "$KIT_UNPACKED/programs/kit.mjs" "$@"

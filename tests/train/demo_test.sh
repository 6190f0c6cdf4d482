#!/usr/bin/env bash
# The demo's promises, on a few hundred images: demo_test.sh PROGRAM
set -euo pipefail
demo=("$1" --limit 640)
data=/usr/share/datasets/fashion-mnist
fixtures=$(dirname "$0")/../fixtures
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

learned() { tail -n 1 | awk '{ print } !(/^test accuracy: 0\.[0-9][0-9][0-9][0-9]$/ && $3 > 0.3) { exit 1 }'; }

echo "a resumed run gives the bits of an unbroken one"
"${demo[@]}" --epochs 4 --save "$scratch/whole" | learned
"${demo[@]}" --epochs 4 --stop-after 1 --save "$scratch/part" >/dev/null
"${demo[@]}" --resume "$scratch/part" --save "$scratch/part" | learned
cmp "$scratch/whole" "$scratch/part"

echo "a checkpoint of layout 1 opens, and goes on from its last epoch"
"${demo[@]}" --resume "$fixtures/demo-layout-1.safetensors" | tee "$scratch/log" | learned
head -n 1 "$scratch/log" | grep '^epoch 4/4'

echo "a checkpoint that cannot be written fails before the first epoch"
for path in "$scratch/absent/x" "$scratch"; do
    if "${demo[@]}" --save "$path" >"$scratch/log" 2>&1; then exit 1; fi
    grep -F "$path" "$scratch/log"
    if grep '^epoch' "$scratch/log"; then exit 1; fi
done

echo "a missing or damaged file is named"
refused() { ! "${demo[@]}" --data "$scratch" 2>"$scratch/log" && grep "$1" "$scratch/log"; }
refused train-images-idx3-ubyte.gz
ln -s "$data"/*images* "$scratch"
head -c 1000 "$data/train-labels-idx1-ubyte.gz" >"$scratch/train-labels-idx1-ubyte.gz"
refused train-labels-idx1-ubyte.gz

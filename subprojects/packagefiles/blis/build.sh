#!/usr/bin/env bash
# usage: build.sh SOURCE WORK ARCHIVE HEADER CONFIGURATION COMPILER_VERSION COMPILER...
# Builds BLIS in the folder WORK, and copies out its library and its header.
set -euo pipefail
source=$1 work=$2 archive=$3 header=$4 configuration=$5 compiler_version=$6
shift 6
mkdir -p "$work"

# BLIS looks for "gcc" or "clang" in what --version prints, and GCC under the name cc prints neither.
{
    echo '#!/usr/bin/env bash'
    printf '[[ $1 != --version ]] || exec echo %q\n' "$compiler_version"
    printf 'exec%s "$@"\n' "$(printf ' %q' "$@")"
} >"$work/compiler"
chmod +x "$work/compiler"

(
    cd "$work"
    # gradtape shares the work out to threads itself, and uses neither the BLAS names nor the small-matrix kernels.
    CC=$PWD/compiler "$source/configure" --disable-shared --disable-threading --disable-blas \
        --disable-sup-handling --without-memkind "$configuration" >/dev/null
    "$MAKE" --silent --jobs="$(getconf _NPROCESSORS_ONLN)" libs >/dev/null
)
family=$(sed -n 's/^CONFIG_NAME *:= *//p' "$work/config.mk") # what "auto" came to
cp "$work/lib/$family/libblis.a" "$archive"
cp "$work/include/$family/blis.h" "$header"

# Not through lapack.pc: on Debian it needs blas.pc, which is missing while BLIS is the system's BLAS.
linalg = get_option('linalg').require(get_option('f64'), error_message: 'it computes in F64, which -Df64=false leaves out')
lapack = cc.find_library('lapack', has_headers: 'lapack.h', required: linalg)
with_linalg = lapack.found()

linalg_sources = files(
  'batch.c', 'cholesky.c', 'cofactors.c', 'det.c', 'eigh.c', 'lapack_use.c', 'lu.c', 'mixing.c', 'operands.c', 'pairs.c',
  'qr.c', 'scaling.c', 'solve.c', 'spectral.c', 'svd.c', 'triangular.c',
)
linalg_dependencies = [lapack, openmp]

# What a static LAPACK needs after it. The last two are the run time of GNU Fortran. Debian has no libblas.a while
# BLIS is the system's BLAS.
static_lapack_args = []
static_blas = with_linalg and cc.find_library('blas', static: true, required: false).found() ? 'blas' : 'blis'
foreach name : with_linalg ? [static_blas, 'gfortran', 'quadmath'] : []
  if cc.find_library(name, static: true, required: false).found()
    static_lapack_args += '-l' + name
  endif
endforeach

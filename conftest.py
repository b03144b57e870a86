import os

# Test workers share the cores, and BLAS threads that spin for one make every worker crawl.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

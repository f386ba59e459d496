"""Running attempts on Dask workers that share no files with the machine that holds the run.

`coordinator` hands out jobs, and `worker` takes each through the same flow as a local thread does. A worker's
`ResultStore` is remote: `rpc` sends each call to the coordinator, which answers once the result is saved. So nothing
that was finished is lost with a worker.
"""

"""framefeed beside its peers. `run.sh` sets them up; `workloads/` says how to add a workload."""

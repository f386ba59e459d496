"""Writing tasks as Harbor's task folders. `tasks/harbor.py` reads them, and `readers/harbor_job.py` reads its jobs."""

from patchjudge.interop.harbor.export import export_tasks

__all__ = ["export_tasks"]

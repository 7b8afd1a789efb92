"""Prefect flows: the DAGs, and the Prefect server that a run starts for itself."""

from explaincheck.lineage.privacy import silence_telemetry

# Before any module here can import Prefect, which reads these at import.
silence_telemetry()

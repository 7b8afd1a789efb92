"""The workspace and what it remembers: the store, DVC, MLflow, and the audit of all three."""

from explaincheck.lineage.privacy import silence_telemetry

# Before any module here can import DVC or MLflow, which read these at import.
silence_telemetry()

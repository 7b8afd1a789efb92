"""HTML, plots and the texts that CI and Prefect show."""

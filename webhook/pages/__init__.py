"""The stylesheet, scripts and templates that the console, the report and the simulator share."""

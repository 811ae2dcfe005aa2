"""JMeter result files, CSV or XML, reduced to the figures that pass marks judge."""

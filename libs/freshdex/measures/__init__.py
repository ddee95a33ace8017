"""How fresh each source is, in numbers and in words. Status, the dashboard and the gauges all read these."""

"""One plain function for each asset. The CLI and Dagster both call these. Internal.

checking → planning → capturing → scoring → reporting → comparing, judging → history → verdict
"""

"""The ways in: functions, arrays, tables, logs, maps and Gymnasium."""

"""Marks, pupils and the timetable of a school."""

"""The files that hold a flow: netCDF, from which it resumes, and VTK."""

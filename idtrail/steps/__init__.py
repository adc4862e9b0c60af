"""The steps of a refresh as plain functions. They join the stages, which do not import each other."""

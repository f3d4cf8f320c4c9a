"""Translates NumPy's semantics for numbers and arrays: conversion, ufuncs, indexing and views."""

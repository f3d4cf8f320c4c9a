"""Errors, options, trees and markers: what every other package may import."""

"""Errors, options, trees and the disk cache. Every other package may import these."""

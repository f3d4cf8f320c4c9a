"""Python's data model on abstract values: containers, instances, attributes and operators."""

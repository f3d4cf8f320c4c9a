"""The public interface: `Function` and the transforms."""

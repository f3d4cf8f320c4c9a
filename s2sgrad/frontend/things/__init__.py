"""What expressions evaluate to, and the state that holds them."""

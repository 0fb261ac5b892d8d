"""The operations of a lab, declared once. Tools, methods and the reference derive from them."""

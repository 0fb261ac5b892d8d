"""Who may do what: tokens, browsers' sign-ins and approvals."""

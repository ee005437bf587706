"""Files as hospitals export them, in; notes and what is known of their patients, out."""

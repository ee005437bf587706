"""From answers about notes to lists of patients: definitions, runs, review and exports."""

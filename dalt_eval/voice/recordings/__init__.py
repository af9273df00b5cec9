"""Which files make a visit, and which parts of them hold the patient's tasks."""

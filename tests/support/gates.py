from shardline.spec.gates import Gates

NO_GATES = dict.fromkeys(Gates.model_fields.keys() - {"waive"})
"""For histories that no real feed should have."""

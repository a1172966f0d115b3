"""What runs trainings: one device that packs them, or a team that shares one."""

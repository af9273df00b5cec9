"""What every part needs: errors, files, tables, audio and settings."""

"""What every layer needs: deadlines, errors, safe text, units and folders."""

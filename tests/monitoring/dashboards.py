"""Reads the committed dashboards as Grafana would."""

import json
import re

from monitoring.files import DASHBOARDS

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob("*.json"))}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def interpolate(text, values):
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], text)

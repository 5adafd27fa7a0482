"""What an API process counts for itself."""

from prometheus_client import Counter, Gauge

_replies = Counter("raincast_replies", "HTTP replies, by class of status.", ["status"])
REPLIES = {hundreds: _replies.labels(f"{hundreds}xx") for hundreds in (2, 3, 4, 5)}

SCANS_ACCEPTED = Counter("raincast_scans_accepted", "Scans that got a 202 and are in a buffer.")
SCANS_TOO_OLD = Counter("raincast_scans_too_old", "Scans that got a 202, but were too old for the buffer.")
UPLOADS_REFUSED = Counter("raincast_scans_refused", "Uploaded files that were refused.", ["status"])
ARCHIVE_FAILURES = Counter("raincast_scan_archive_failures", "Times that the archive of scans failed.")
ARCHIVE_WAITING = Gauge("raincast_scan_archive_waiting", "Uploads that have yet to be archived.")

# Start each series at 0. Otherwise Prometheus sees no increase at the first refusal, and raises no alert.
for _status in (400, 401, 403, 408, 409, 413, 415, 422, 429, 500, 503):
    UPLOADS_REFUSED.labels(_status)

"""iNaturalist's media hosts: a photo's file by its id."""

from collections.abc import Mapping

from idtrail.sandbox.wire import RefusedError, Reply, Request, dispatch


def answer(photos: Mapping[int, bytes], request: Request) -> Reply:
    """Every size is the same file. The open-data host is a bucket, which answers 403 for a file that it lacks."""

    def photo(_: Request, photo_id: str) -> Reply:
        if int(photo_id) not in photos:
            raise RefusedError(403, "AccessDenied")
        return Reply(200, photos[int(photo_id)], "image/jpeg")

    try:
        return dispatch([("GET", r"/photos/(\d+)/(?:square|thumb|small|medium|large|original)\.\w*", photo)], request)
    except RefusedError as refusal:
        return Reply(refusal.status, f"<Error><Code>{refusal}</Code></Error>".encode(), "application/xml")

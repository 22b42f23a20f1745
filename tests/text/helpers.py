"""Fake models with known habits, and short ways to call the pipeline."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from ct2serve.batching.context import RequestContext
from ct2serve.text import pipeline
from ct2serve.text.pipeline import TextOptions
from ct2serve.text.routing.router import Routers
from tests.fakes import shout


class Recorder:
    """An engine that notes each sentence that it is given."""

    def __init__(self, translate=shout):
        self.translate, self.seen, self.beams = translate, [], []

    def __call__(self, tokens, batch):
        self.seen.append(" ".join(tokens))
        self.beams.append(batch.key.beam_size)
        return self.translate(tokens, batch)


def phrasebook(translations):
    """An engine that knows these sentences, and shouts any other."""

    def translate(tokens, batch):
        known = translations.get(" ".join(tokens))
        return shout(tokens, batch) if known is None else known.split()

    return translate


def translate_file(service, name, data, **fields):
    return service.translate_document(name, BytesIO(data), TextOptions(**fields))


def translate_cues(service, texts, **fields):
    return pipeline.translate_cues(
        Routers(service.registry), texts, TextOptions(**fields), RequestContext()
    ).text


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word_xml(body):
    return (
        '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n<w:document '
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
        f"<w:body>{body}</w:body></w:document>"
    )


def zipped(entries):
    data = BytesIO()
    with ZipFile(data, "w", ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(data):
    with ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}

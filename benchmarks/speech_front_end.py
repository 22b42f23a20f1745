"""`ct2serve serve` with a Whisper engine that answers at once, so that only Python is measured."""

from ct2serve.cli import main

if __name__ == "__main__":
    import os
    from pathlib import Path

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `main` would, but before the import.

    from benchmarks.gil import start_sampling
    from ct2serve.speech.model.model import SpeechModel
    from tests.speech.fakes import ScriptedEngine

    def create_engine(model: SpeechModel, placement: object) -> ScriptedEngine:
        return ScriptedEngine(lambda clip, batch: None, model.vocabulary)

    SpeechModel.create_engine = create_engine
    samples = start_sampling(Path(os.environ["GIL_SAMPLES"]))
    main()

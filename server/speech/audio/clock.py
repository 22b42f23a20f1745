"""A place in a recording, written as hours, minutes and seconds."""


def clock(seconds: float, decimal_mark: str = ".") -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{decimal_mark}{fraction:03}"

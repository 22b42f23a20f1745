"""Takes the sentences of documents through the models of a route."""

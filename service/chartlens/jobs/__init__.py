"""Operations on batches. The API, the command line and the workers are doors onto these."""

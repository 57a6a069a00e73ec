"""Times ops beside their peers. `opsmith bench` and the project's own benchmarks both use this."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


def test_it():
    for job in range(300):
        exporter = InMemorySpanExporter()
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(exporter))
        tracer = provider.get_tracer("jobs")
        for step in range(20):
            with tracer.start_as_current_span("query") as span:
                span.set_attribute("statement", f"select {job}, {step};" * 300)
        provider.shutdown()
        assert len(exporter.get_finished_spans()) == 20

import logging
import warnings

from applicationinsights.channel import NullSender, SynchronousQueue, TelemetryChannel
from applicationinsights.logging import enable


def test_it():
    warnings.simplefilter("ignore", DeprecationWarning)
    for tenant in range(6000):
        channel = TelemetryChannel(queue=SynchronousQueue(NullSender()))
        handler = enable(f"tenant-{tenant}", telemetry_channel=channel)
        assert handler in logging.getLogger().handlers
        logging.getLogger().removeHandler(handler)
        handler.close()

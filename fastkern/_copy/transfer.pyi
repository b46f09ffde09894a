from typing import Any

from fastkern._interop.device_array import DeviceArray

def to_device(a: Any) -> DeviceArray: ...

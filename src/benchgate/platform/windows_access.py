"""Who may open a folder on Windows."""

import ctypes
import sys
from pathlib import Path

_OWNER_ALONE = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)"
"""The system, administrators and the owner. The contents inherit this, and nothing from above."""
_SDDL_REVISION, _ACCESS_LIST = 1, 4
_NO_ACCESS_LISTS = (1, 50)
"""The errors of a file system that has none, such as exFAT."""

if sys.platform == "win32":

    def restrict_to_owner(folder: Path) -> None:
        """The folder is new and empty."""
        security = ctypes.WinDLL("advapi32", use_last_error=True)
        descriptor = ctypes.c_void_p()
        done = security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            _OWNER_ALONE, _SDDL_REVISION, ctypes.byref(descriptor), None
        ) and security.SetFileSecurityW(str(folder), _ACCESS_LIST, descriptor)
        error = ctypes.get_last_error()
        ctypes.windll.kernel32.LocalFree(descriptor)
        if not done and error not in _NO_ACCESS_LISTS:
            folder.rmdir()  # Or the next start would take it as it is.
            raise ctypes.WinError(error)

"""The Ascend back end: the DVPP video decoder, through pyACL. It has not run on a device."""

"""Huawei Push Kit, version 3: HarmonyOS NEXT, which is HarmonyOS 5 and later."""

def fee(price: int) -> int:
    return price // 5
